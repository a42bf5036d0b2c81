extends: ../mask-acl-arc/sample.yaml
sweep:
  conditions:
    plt-protected:
      model.strategy: plt
      model.protect: ["[", "]"]
