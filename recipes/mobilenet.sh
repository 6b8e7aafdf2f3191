#!/usr/bin/env bash
# MobileNets (Howard et al. 2017).
#   recipes/mobilenet.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/mobilenet.sh mobilenet_050 --data /data/imagenet --set data.image_size=160
model=mobilenet dataset=imagenet
source "$(dirname "$0")/launch.bash"
