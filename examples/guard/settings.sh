# shellcheck shell=bash disable=SC2034
# What differs between sites. slurmd starts its scripts without a PATH, and reads no profile.

# It must have rankwise and scontrol. Keep rankwise on the node's own disk.
export PATH=/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin:/sbin

# --quick needs NVRTC or OpenCL to load a GPU, and cuBLAS to load its tensor cores.
# export LD_LIBRARY_PATH=/usr/local/cuda/lib64

# A HealthCheckProgram is not told where slurm.conf is.
# export SLURM_CONF=/etc/slurm/slurm.conf

# More options for rankwise check, such as (--expect /etc/slurm/guard/good.toml).
options=()
