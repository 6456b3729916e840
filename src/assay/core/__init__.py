"""What every other room uses: errors, secrets, answers, base models, files and statistics."""
