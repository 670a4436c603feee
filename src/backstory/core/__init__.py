"""What every other package uses: records, errors, settings, folders, and calls that differ by platform."""
