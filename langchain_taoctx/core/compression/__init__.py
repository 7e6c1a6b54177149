"""The compress stage: BEAVER, which selects spans and never rewrites them."""
