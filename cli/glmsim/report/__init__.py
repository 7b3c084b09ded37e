"""From summaries to figures and a page."""
