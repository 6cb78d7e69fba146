"""What the commands share: opening the target, and taking the stages in order."""
