- id: corepy-lint
  name: corepy lint
  description: Find the faults in Kubernetes manifests that keep cluster names from resolving.
  language: python
  entry: corepy lint
  # A name is right only with respect to all the manifests, so the changed files are not enough.
  args: [-f, .]
  pass_filenames: false
  files: (\.(ya?ml|json|tpl)|Kustomization|Corefile)$
