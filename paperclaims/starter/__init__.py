"""A small whole paper: change it into your own."""
