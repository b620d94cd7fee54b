# The source of the krew manifest. `cargo xtask dist` adds the version and each archive's address
# and checksum, leaves out the platforms that have no archive, and writes dist/safe-drain.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: safe-drain
spec:
  shortDescription: Plan a node drain, then drain without an outage
  description: |
    Shows what draining a node would do before changing anything: every
    blocker at once, with its evidence and the flag or command that clears it.
    Then drains at the pace that each workload can bear, starts replacements
    first where a Deployment would go dark, and succeeds only when the node
    may be switched off. Takes the flags of `kubectl drain`.
  caveats: |
    Start with a plan, which only reads:
      kubectl safe-drain NODE --plan

    For tab completion, put an executable called kubectl_complete-safe_drain
    on your PATH that holds these two lines:
      #!/bin/sh
      exec kubectl safe-drain __complete "$@"
  platforms:
    - selector: {matchLabels: {os: linux, arch: amd64}}
      bin: kubectl-safe_drain
    - selector: {matchLabels: {os: linux, arch: arm64}}
      bin: kubectl-safe_drain
    - selector: {matchLabels: {os: darwin, arch: amd64}}
      bin: kubectl-safe_drain
    - selector: {matchLabels: {os: darwin, arch: arm64}}
      bin: kubectl-safe_drain
    - selector: {matchLabels: {os: windows, arch: amd64}}
      bin: kubectl-safe_drain.exe
