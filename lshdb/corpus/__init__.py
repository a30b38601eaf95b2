"""Jobs on whole corpora."""
