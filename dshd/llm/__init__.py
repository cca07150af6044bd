"""Model providers behind one chunk protocol, and the scripted model."""
