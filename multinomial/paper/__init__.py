"""From whole fits to the tables and figures of a paper."""
