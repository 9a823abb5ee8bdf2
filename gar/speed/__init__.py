"""Speed and memory benchmarks. Each compares two ways of doing a job within one run."""
