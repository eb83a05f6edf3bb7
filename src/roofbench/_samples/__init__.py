"""Files and frames as a stream of samples."""
