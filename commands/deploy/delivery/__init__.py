"""How corepy and the packages of plugins reach the nodes."""
