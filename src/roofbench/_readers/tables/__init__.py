"""Tables as people save them: their headers, units and numbers."""
