"""`prism review`: which labels to check, and which texts to label next."""
