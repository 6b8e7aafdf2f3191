site_name: keras_cnnfam
site_description: The classic CNN families for Keras 3, with their papers' training recipes
strict: true
use_directory_urls: false  # so that the built site also opens from disk

theme:
  name: material
  font: false  # which would come from another host
  features: [navigation.tabs, navigation.footer, content.code.copy]

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

exclude_docs: "*.dot"

validation:
  nav: { omitted_files: warn }
  links: { anchors: warn, unrecognized_links: warn }

nav:
  - Start: [index.md, glossary.md, architecture.md]
  - Tutorials:
      - tutorials/own_photos.md
      - tutorials/own_fit.md
      - tutorials/detection.md
      - tutorials/segmentation.md
      - tutorials/paper.md
      - tutorials/own_task.md
  - Guides:
      - Your data:
          - guides/finetuning.md
          - guides/data.md
          - guides/scores.md
          - guides/predicting.md
          - guides/detection.md
          - guides/segmentation.md
          - guides/other_tasks.md
      - Your code:
          - guides/building.md
          - guides/weights.md
          - guides/from_keras.md
          - guides/own_fit.md
          - guides/own_tasks.md
      - Training:
          - guides/recipes.md
          - guides/augmentation.md
          - guides/devices.md
          - guides/performance.md
      - Shipping:
          - guides/serving.md
          - guides/saving.md
          - guides/compression.md
          - guides/distillation.md
          - guides/privacy.md
      - Experiments:
          - guides/sweeps.md
          - guides/search.md
          - guides/studies.md
      - guides/troubleshooting.md
  - Models:
      - models/index.md
      - models/resnet.md
      - models/wide_resnet.md
      - models/resnext.md
      - models/senet.md
      - models/densenet.md
      - models/squeezenet.md
      - models/mobilenet.md
      - models/mobilenet_v2.md
      - models/efficientnet.md
      - models/convnext.md
      - models/xception.md
      - models/inception.md
      - models/nasnet.md
      - models/vgg.md
      - models/alexnet.md
      - models/allcnn.md
      - models/lenet.md
      - models/detectors.md
  - benchmarks.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - cf: reference/functions.md
      - cf.applications: reference/applications.md
      - cf.layers: reference/layers.md
      - cf.data: reference/data.md
      - cf.data.ops: reference/ops.md
      - cf.tasks: reference/tasks.md
      - cf.training: reference/training.md
      - cf.studies: reference/studies.md
      - reference/layouts.md
      - reference/annotations.md
      - reference/formats.md
      - reference/defaults.md
      - reference/augmentations.md
      - reference/scoring.md
      - reference/runs.md
      - reference/experiments.md
      - reference/models.md
      - reference/papers.md
      - reference/inference.md
