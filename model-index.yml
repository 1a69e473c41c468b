Import:
  - configs/nask/metafile.yml
  - configs/coo/metafile.yml
