"""Messages to Frames and back, with no socket in sight."""
