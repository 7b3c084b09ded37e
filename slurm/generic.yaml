# A site profile: what `glmsim submit --profile` asks Slurm for. Every key is optional.

# partition: compute
# account: my-project
# qos: normal

time: "02:00:00"     # for one task, in any of Slurm's spellings; shards are sized to half of it
cpus_per_task: 4     # one worker on each
# mem: 4G            # for one task; the default grows with its CPUs and the fits; none omits it

# max_concurrent: 50   # tasks running at once, over all of the study's arrays
# max_array_size: 500  # default: the site's largest array; lower it to fit a submit limit
# max_requeues: 5      # how often a task that runs out of time goes back into the queue

# Shell lines that run before each task. This is the only place where a file of ours runs code.
# setup:
#   - module load python/3.12

# Any other sbatch option, by its long name. Use true for one that takes no value.
# sbatch:
#   constraint: skylake
#   mail-type: FAIL
