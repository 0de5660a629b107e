"""One trainer for each classifier of labelled traces, and what they share."""
