# For a partition whose jobs can be stopped at any moment. Tasks save every 20 seconds, so little
# is lost. Short, narrow tasks fit into the gaps that other jobs leave.
partition: preemptible  # your site's name for it
time: "01:00:00"
cpus_per_task: 2
max_concurrent: 200
max_requeues: 20
