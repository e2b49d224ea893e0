"""The layers that a loaded model needs beside torch's own."""
