"""Why a name fails. `explain`, `lint` and `report` all ask here."""
