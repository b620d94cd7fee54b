# Keys for the node view of k9s. docs/install.md says where this file goes.
#
# The shell keeps the result on screen until Enter, and stands between k9s and the drain: on Ctrl-C
# k9s kills its child, and the drain must live to clean up. k9s's KUBECONFIG may be a list, which
# --kubeconfig would not take. k9s need not confirm: the drain and the restore ask by themselves.
plugins:
  safe-drain-plan:
    shortCut: p
    description: Plan drain
    scopes: [nodes]
    command: sh
    confirm: false
    args:
      - -c
      - &run |
        export KUBECONFIG="$0"
        kubectl safe-drain "$@"
        printf '\nPress Enter to return to k9s. '
        read -r _
      - $KUBECONFIG
      - --context=$CONTEXT
      - --cluster=$CLUSTER
      - $NAME
      - --plan
  safe-drain:
    shortCut: Shift-D
    description: Safe drain
    scopes: [nodes]
    command: sh
    confirm: false
    dangerous: true
    args: [-c, *run, $KUBECONFIG, --context=$CONTEXT, --cluster=$CLUSTER, $NAME]
  safe-drain-restore:
    shortCut: Shift-U
    description: Undo safe drain
    scopes: [nodes]
    command: sh
    confirm: false
    dangerous: true
    args: [-c, *run, $KUBECONFIG, --context=$CONTEXT, --cluster=$CLUSTER, $NAME, --restore]
