"""What every other folder uses: errors, progress, and small plain values."""
