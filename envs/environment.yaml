# The jobs' environment under `snakemake --sdm conda`. The workflow lends it the unseen package itself.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:  # the versions of requirements.txt, so that both environments give the same numbers
      - charset-normalizer==3.5.3
      - duckdb==2.0.1
      - filelock==4.7.0
      - gymnasium==1.4.0
      - isal==1.9.1
      - Jinja2==3.1.6
      - matplotlib==3.11.2
      - mlflow==3.18.2
      - numpy==2.4.6
      - openpyxl==3.1.5
      - pandas==3.1.2
      - pyarrow==26.0.1
      - pydantic==2.14.4
      - pyreadstat==1.3.9
      - PyYAML==6.0.5
      - safetensors==0.8.0
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - stable_baselines3==2.9.2
      - threadpoolctl==3.8.0
      - torch==2.13.0
      - tqdm==4.70.2
      - transformers==5.27.1
