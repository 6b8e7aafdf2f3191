#!/usr/bin/env bash
# SqueezeNet (Iandola et al. 2016).
#   recipes/squeezenet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/squeezenet.sh squeezenet_simple_bypass --data /data/imagenet
model=squeezenet dataset=imagenet
source "$(dirname "$0")/launch.bash"
