"""What every other folder stands on: errors, files, tables, configs, devices and progress."""
