"""What the model may call, and the pipeline that each call passes."""
