"""The extract-graph stage: reading facts from turns."""
