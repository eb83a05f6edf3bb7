"""Finding what bounds a block, by timing variants of it."""
