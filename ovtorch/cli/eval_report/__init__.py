"""What `ovtorch eval` shows: as JSON, in the terminal and on a page."""
