#!/usr/bin/env bash
# Very Deep Convolutional Networks for Large-Scale Image Recognition (Simonyan and Zisserman 2015).
#   recipes/vgg.sh [MODEL [DATASET]] [flags of cnnfam train]
#   recipes/vgg.sh vgg19 --data /data/imagenet
model=vgg16 dataset=imagenet
source "$(dirname "$0")/launch.bash"
