"""From long frames to summaries, tables and plots. Nothing here sees a results object."""
