"""From a config to the fits that it asks for."""
