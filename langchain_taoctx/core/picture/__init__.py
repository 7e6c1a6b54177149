"""The picture of one `prepare`, as HTML without scripts."""
