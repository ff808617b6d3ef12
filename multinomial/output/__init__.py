"""What people read: notes, summaries, tables and plots."""
