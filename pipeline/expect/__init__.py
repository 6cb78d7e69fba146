"""The rules of `expect`: judging a dataset as it will be, before anything is published."""
