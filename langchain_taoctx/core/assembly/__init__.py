"""The assemble stage: the block of recalled text that the model reads."""
