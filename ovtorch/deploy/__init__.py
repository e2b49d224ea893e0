"""From a module to something that ships."""
