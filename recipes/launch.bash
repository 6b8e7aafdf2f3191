# Sourced by each paper's script, which has set its default model and dataset.
set -euo pipefail
if [[ ${1:--} != -* ]]; then model=$1; shift; fi
if [[ ${1:--} != -* ]]; then dataset=$1; shift; fi
exec cnnfam train "${model}_${dataset}" "$@"
