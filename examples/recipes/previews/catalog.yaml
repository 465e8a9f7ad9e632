apiVersion: volprime.io/v1alpha1
kind: ClusterVolumeSource
metadata:
  name: shop
spec:
  namespaceSelector:
    matchLabels: {example.com/preview: "true"}
  items:
  - path: pgdata
    unpack: Archive
    http: {url: "https://files.example.com/shop.tar.zst", secretRef: {name: shop-token}}
  owner: {user: 999} # postgres, in the image below
  cache: {}
  refresh: {schedule: "0 3 * * *"}
  hooks:
  - name: migrate
    events: [PostPopulate]
    image: postgres:18
    mountPath: /data
    env:
    - {name: PGDATA, value: /data/pgdata}
    command:
    - sh
    - -ec
    - |
      chmod 0700 "$PGDATA"
      pg_ctl start -o "-c listen_addresses="
      psql -c "ALTER TABLE products ADD COLUMN IF NOT EXISTS stock integer DEFAULT 10"
      pg_ctl stop
