# For the one-machine cluster that slurm/local-slurm starts.
partition: main
time: 10
cpus_per_task: 1
max_concurrent: 2
