---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: volumesources.volprime.io
spec:
  group: volprime.io
  names:
    categories:
    - volprime
    kind: VolumeSource
    listKind: VolumeSourceList
    plural: volumesources
    shortNames:
    - vsrc
    singular: volumesource
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Where the first item comes from
      jsonPath: .spec.items[0]['http','s3','gcs','azureBlob','oci','huggingFace','git','persistentVolumeClaim']['url','repo','ref','name']
      name: First Source
      type: string
    - description: Where the first item is written
      jsonPath: .spec.items[0].path
      name: First Path
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - description: The size to ask for
      jsonPath: .status.suggestedSize
      name: Size
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: string
    - jsonPath: .spec.pod.serviceAccountName
      name: Service Account
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          VolumeSource says what to fill a volume with. A PersistentVolumeClaim that
          names it in spec.dataSourceRef is bound once the data is there. Progress is
          reported on each claim.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec says what is written, and by which pod.
            properties:
              caBundle:
                description: caBundle adds certificate authorities to those that the
                  worker trusts.
                properties:
                  configMapRef:
                    description: configMapRef names a ConfigMap whose values are PEM
                      certificates.
                    properties:
                      name:
                        description: name is the object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                required:
                - configMapRef
                type: object
              cache:
                description: cache has the items downloaded once, and gives each claim
                  a copy. {} turns it on.
                properties:
                  expireAfter:
                    description: |-
                      expireAfter removes a revision that no claim has asked for in that long.
                      The default is "168h". The current revision of a source with refresh or
                      storageClassName never expires.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$')
                        && duration(self) > duration('0s')
                  keep:
                    description: keep is how many revisions are kept. The default
                      is 2.
                    format: int32
                    maximum: 16
                    minimum: 1
                    type: integer
                  storageClassName:
                    description: |-
                      storageClassName is the class of the golden volume, which is then filled
                      at once. By default the first claim that needs one decides its class.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                type: object
              cleanup:
                description: cleanup shapes how an unfinished population is stopped.
                properties:
                  stopGracePeriod:
                    description: |-
                      stopGracePeriod is how long the worker has to stop before it is killed,
                      such as "30s".
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$')
                        && duration(self) > duration('0s')
                type: object
              hooks:
                description: |-
                  hooks are Jobs that run around the fill, and around an abort: one at a
                  time, by weight and then by name, each at least once.
                items:
                  description: Hook is a container that runs as a Job at given points
                    of a population.
                  properties:
                    args:
                      description: args are the entrypoint's arguments.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    backoffLimit:
                      description: backoffLimit is how often the Job retries a failed
                        pod.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    command:
                      description: command replaces the image's entrypoint.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    deletePolicy:
                      description: |-
                        deletePolicy says when the Job is deleted. The default is
                        BeforeHookCreation. No Job outlives the population.
                      items:
                        description: HookDeletePolicy says when a hook's Job is deleted.
                        enum:
                        - BeforeHookCreation
                        - HookSucceeded
                        - HookFailed
                        type: string
                      maxItems: 3
                      type: array
                      x-kubernetes-list-type: set
                    env:
                      description: env adds environment variables to those of spec.pod.
                      items:
                        description: EnvVar represents an environment variable present
                          in a Container.
                        properties:
                          name:
                            description: |-
                              Name of the environment variable.
                              May consist of any printable ASCII characters except '='.
                            type: string
                          value:
                            description: |-
                              Variable references $(VAR_NAME) are expanded
                              using the previously defined environment variables in the container and
                              any service environment variables. If a variable cannot be resolved,
                              the reference in the input string will be unchanged. Double $$ are reduced
                              to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                              "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                              Escaped references will never be expanded, regardless of whether the variable
                              exists or not.
                              Defaults to "".
                            type: string
                          valueFrom:
                            description: Source for the environment variable's value.
                              Cannot be used if value is not empty.
                            properties:
                              configMapKeyRef:
                                description: Selects a key of a ConfigMap.
                                properties:
                                  key:
                                    description: The key to select.
                                    type: string
                                  name:
                                    default: ""
                                    description: |-
                                      Name of the referent.
                                      This field is effectively required, but due to backwards compatibility is
                                      allowed to be empty. Instances of this type with an empty value here are
                                      almost certainly wrong.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  optional:
                                    description: Specify whether the ConfigMap or
                                      its key must be defined
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                              fieldRef:
                                description: |-
                                  Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                  spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                properties:
                                  apiVersion:
                                    description: Version of the schema the FieldPath
                                      is written in terms of, defaults to "v1".
                                    type: string
                                  fieldPath:
                                    description: Path of the field to select in the
                                      specified API version.
                                    type: string
                                required:
                                - fieldPath
                                type: object
                                x-kubernetes-map-type: atomic
                              fileKeyRef:
                                description: |-
                                  FileKeyRef selects a key of the env file.
                                  Requires the EnvFiles feature gate to be enabled.
                                properties:
                                  key:
                                    description: |-
                                      The key within the env file. An invalid key will prevent the pod from starting.
                                      The keys defined within a source may consist of any printable ASCII characters except '='.
                                      During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                    type: string
                                  optional:
                                    default: false
                                    description: |-
                                      Specify whether the file or its key must be defined. If the file or key
                                      does not exist, then the env var is not published.
                                      If optional is set to true and the specified key does not exist,
                                      the environment variable will not be set in the Pod's containers.

                                      If optional is set to false and the specified key does not exist,
                                      an error will be returned during Pod creation.
                                    type: boolean
                                  path:
                                    description: |-
                                      The path within the volume from which to select the file.
                                      Must be relative and may not contain the '..' path or start with '..'.
                                    type: string
                                  volumeName:
                                    description: The name of the volume mount containing
                                      the env file.
                                    type: string
                                required:
                                - key
                                - path
                                - volumeName
                                type: object
                                x-kubernetes-map-type: atomic
                              resourceFieldRef:
                                description: |-
                                  Selects a resource of the container: only resources limits and requests
                                  (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                properties:
                                  containerName:
                                    description: 'Container name: required for volumes,
                                      optional for env vars'
                                    type: string
                                  divisor:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Specifies the output format of the
                                      exposed resources, defaults to "1"
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                  resource:
                                    description: 'Required: resource to select'
                                    type: string
                                required:
                                - resource
                                type: object
                                x-kubernetes-map-type: atomic
                              secretKeyRef:
                                description: Selects a key of a secret in the pod's
                                  namespace
                                properties:
                                  key:
                                    description: The key of the secret to select from.  Must
                                      be a valid secret key.
                                    type: string
                                  name:
                                    default: ""
                                    description: |-
                                      Name of the referent.
                                      This field is effectively required, but due to backwards compatibility is
                                      allowed to be empty. Instances of this type with an empty value here are
                                      almost certainly wrong.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  optional:
                                    description: Specify whether the Secret or its
                                      key must be defined
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                        required:
                        - name
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    events:
                      description: events are the points at which the hook runs.
                      items:
                        description: HookEvent is a point of a population at which
                          hooks run.
                        enum:
                        - PrePopulate
                        - PostPopulate
                        - PreAbort
                        - PostAbort
                        type: string
                      maxItems: 4
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    failurePolicy:
                      description: |-
                        failurePolicy says what a failure of the hook does. The default is Fail
                        when populating and Ignore when aborting.
                      enum:
                      - Fail
                      - Ignore
                      type: string
                    image:
                      description: image is the container's image.
                      pattern: ^\S+$
                      type: string
                    mountPath:
                      description: |-
                        mountPath is where the volume is mounted, or where a Block claim's device
                        appears. Without it the hook does not see the volume. Not for PostAbort.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path other than /
                        rule: self.matches('^(/+[^/].*)?$')
                    name:
                      description: name is a DNS label, unique among the hooks.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    resources:
                      description: resources are the container's requests and limits.
                      properties:
                        claims:
                          description: |-
                            Claims lists the names of resources, defined in spec.resourceClaims,
                            that are used by this container.

                            This field depends on the
                            DynamicResourceAllocation feature gate.

                            This field is immutable. It can only be set for containers.
                          items:
                            description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                            properties:
                              name:
                                description: |-
                                  Name must match the name of one entry in pod.spec.resourceClaims of
                                  the Pod where this field is used. It makes that resource available
                                  inside a container.
                                type: string
                              request:
                                description: |-
                                  Request is the name chosen for a request in the referenced claim.
                                  If empty, everything from the claim is made available, otherwise
                                  only the result of this request.
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        limits:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: |-
                            Limits describes the maximum amount of compute resources allowed.
                            More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                          type: object
                        requests:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: |-
                            Requests describes the minimum amount of compute resources required.
                            If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                            otherwise to an implementation-defined value. Requests cannot exceed Limits.
                            More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                          type: object
                      type: object
                    timeout:
                      description: |-
                        timeout bounds the hook, retries included. The default is 60s for Pre
                        events and 600s for Post events.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration, such as 90s, 10m or
                          1h30m
                        rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$')
                          && duration(self) > duration('0s')
                    weight:
                      description: weight orders the hooks of one event, lowest first.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                  required:
                  - events
                  - image
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .mountPath
                    message: the volume is gone by PostAbort, so such a hook cannot
                      mount it
                    reason: FieldValueForbidden
                    rule: '!has(self.mountPath) || size(self.mountPath) == 0 || !(''PostAbort''
                      in self.events)'
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              items:
                description: |-
                  items are written to the volume. Together they hold at most 120 KiB of
                  text. A Block claim takes exactly one item, which must be a single file.
                items:
                  description: Item is one thing to write to the volume. It has exactly
                    one source.
                  properties:
                    azureBlob:
                      description: azureBlob is a blob or a prefix in Azure Blob Storage.
                      properties:
                        exclude:
                          description: exclude drops the files that match one of these
                            globs, included or not.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        include:
                          description: |-
                            include keeps only the files that match one of these globs. "*" also
                            matches "/".
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        secretRef:
                          description: |-
                            secretRef names a Secret with the key AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or with a service
                            principal's AZURE_TENANT_ID, AZURE_CLIENT_ID, and AZURE_CLIENT_SECRET or AZURE_CLIENT_CERTIFICATE.
                          properties:
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        sha256:
                          description: 'sha256 is the digest of one blob: 64 hexadecimal
                            digits in either case.'
                          maxLength: 64
                          pattern: ^[0-9a-fA-F]{64}$
                          type: string
                        sha512:
                          description: sha512 is like sha256, with 128 digits. If
                            both are given, both must match.
                          maxLength: 128
                          pattern: ^[0-9a-fA-F]{128}$
                          type: string
                        url:
                          description: |-
                            url is https://account.blob.core.windows.net/container/name for one blob,
                            or ends in "/" for a prefix.
                          maxLength: 4096
                          type: string
                          x-kubernetes-validations:
                          - message: must be https://host/container/name, https://host/container/prefix/
                              or https://host/container/
                            rule: self.matches('^(?i)https?://[^/?#:@][^/?#@]*/[^/?#]+/[^#]*$')
                              && isURL(self)
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .sha256
                        message: only for one object, and a url that ends in / is
                          a prefix
                        reason: FieldValueForbidden
                        rule: '!has(self.sha256) || !self.url.matches(''^[^?]*/([?]|$)'')'
                      - fieldPath: .sha512
                        message: only for one object, and a url that ends in / is
                          a prefix
                        reason: FieldValueForbidden
                        rule: '!has(self.sha512) || !self.url.matches(''^[^?]*/([?]|$)'')'
                      - fieldPath: .include
                        message: 'only for a prefix: end the url with /'
                        reason: FieldValueForbidden
                        rule: '!has(self.include) || size(self.include) == 0 || self.url.matches(''^[^?]*/([?]|$)'')'
                      - fieldPath: .exclude
                        message: 'only for a prefix: end the url with /'
                        reason: FieldValueForbidden
                        rule: '!has(self.exclude) || size(self.exclude) == 0 || self.url.matches(''^[^?]*/([?]|$)'')'
                    gcs:
                      description: gcs is an object or a prefix in Google Cloud Storage.
                      properties:
                        endpoint:
                          description: endpoint replaces https://storage.googleapis.com.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a
                              user or a query
                            rule: self == '' || self.matches('^(?i)https?://[^/?#:@][^?#@]*$')
                              && isURL(self)
                        exclude:
                          description: exclude drops the files that match one of these
                            globs, included or not.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        include:
                          description: |-
                            include keeps only the files that match one of these globs. "*" also
                            matches "/".
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        secretRef:
                          description: secretRef names a Secret with the key credentials.json.
                          properties:
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        sha256:
                          description: 'sha256 is the digest of one object: 64 hexadecimal
                            digits in either case.'
                          maxLength: 64
                          pattern: ^[0-9a-fA-F]{64}$
                          type: string
                        sha512:
                          description: sha512 is like sha256, with 128 digits. If
                            both are given, both must match.
                          maxLength: 128
                          pattern: ^[0-9a-fA-F]{128}$
                          type: string
                        url:
                          description: |-
                            url is gs://bucket/name for one object, or ends in "/" for a prefix. The
                            name is taken as it is written, without percent-decoding.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be gs://bucket/name, gs://bucket/prefix/
                              or gs://bucket/
                            rule: self.matches('^gs://[A-Za-z0-9._-]+/')
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .sha256
                        message: only for one object, and a url that ends in / is
                          a prefix
                        reason: FieldValueForbidden
                        rule: '!has(self.sha256) || !self.url.endsWith(''/'')'
                      - fieldPath: .sha512
                        message: only for one object, and a url that ends in / is
                          a prefix
                        reason: FieldValueForbidden
                        rule: '!has(self.sha512) || !self.url.endsWith(''/'')'
                      - fieldPath: .include
                        message: 'only for a prefix: end the url with /'
                        reason: FieldValueForbidden
                        rule: '!has(self.include) || size(self.include) == 0 || self.url.endsWith(''/'')'
                      - fieldPath: .exclude
                        message: 'only for a prefix: end the url with /'
                        reason: FieldValueForbidden
                        rule: '!has(self.exclude) || size(self.exclude) == 0 || self.url.endsWith(''/'')'
                    git:
                      description: git is the files of one commit of a repository.
                      properties:
                        lfs:
                          description: |-
                            lfs, if false, writes Git LFS pointers in place of the files that they
                            stand for. The default is true.
                          type: boolean
                        ref:
                          description: ref is a branch, a tag or a commit. The default
                            is the default branch.
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be a branch, a tag or a commit
                            rule: '!self.matches(r''^[-/]|[.][.]|[\x00-\x20~^:?*\[\\]'')'
                        secretRef:
                          description: secretRef names a Secret with the keys username
                            and password, or token.
                          properties:
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        submodules:
                          description: |-
                            submodules, if false, leaves each submodule an empty folder. The default
                            is true.
                          type: boolean
                        url:
                          description: url is the repository's http:// or https://
                            address.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL
                            rule: self.matches('^(?i)https?://[^/?#:]') && isURL(self)
                      required:
                      - url
                      type: object
                    http:
                      description: http is one file from a web server, or a folder
                        that has a list of digests.
                      properties:
                        checksums:
                          description: |-
                            checksums is the address of a list of SHA-256 or SHA-512 digests, in GNU
                            or BSD form. It verifies the file at url. If url ends in "/", the files
                            that it names are fetched from that folder.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL
                            rule: self.matches('^(?i)https?://[^/?#:]') && isURL(self)
                        exclude:
                          description: exclude drops the files that match one of these
                            globs, included or not.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        include:
                          description: |-
                            include keeps only the files of a folder that match one of these globs.
                            "*" also matches "/".
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        secretRef:
                          description: |-
                            secretRef names a Secret with the keys username and password, or token;
                            and, if needed, headers, url, and tls.crt with tls.key.
                          properties:
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        sha256:
                          description: |-
                            sha256 is the digest of the file as it is served, before any unpacking:
                            64 hexadecimal digits in either case.
                          maxLength: 64
                          pattern: ^[0-9a-fA-F]{64}$
                          type: string
                        sha512:
                          description: sha512 is like sha256, with 128 digits. If
                            both are given, both must match.
                          maxLength: 128
                          pattern: ^[0-9a-fA-F]{128}$
                          type: string
                        url:
                          description: |-
                            url is the file's http:// or https:// address. Leave it out if the
                            Secret has the key url.
                          maxLength: 8192
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL
                            rule: self.matches('^(?i)https?://[^/?#:]') && isURL(self)
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .url
                        message: give a url, or a secretRef whose Secret has the key
                          url
                        reason: FieldValueRequired
                        rule: has(self.url) || has(self.secretRef)
                      - fieldPath: .sha256
                        message: only for one file, and a url that ends in / is a
                          folder if there are checksums
                        reason: FieldValueForbidden
                        rule: '!has(self.sha256) || !(has(self.checksums) && has(self.url)
                          && self.url.matches(''^[^?#]*/([?#]|$)''))'
                      - fieldPath: .sha512
                        message: only for one file, and a url that ends in / is a
                          folder if there are checksums
                        reason: FieldValueForbidden
                        rule: '!has(self.sha512) || !(has(self.checksums) && has(self.url)
                          && self.url.matches(''^[^?#]*/([?#]|$)''))'
                      - fieldPath: .include
                        message: 'only for a folder: end the url with /, and give
                          checksums'
                        reason: FieldValueForbidden
                        rule: '!has(self.include) || size(self.include) == 0 || has(self.checksums)
                          && (!has(self.url) || self.url.matches(''^[^?#]*/([?#]|$)''))'
                      - fieldPath: .exclude
                        message: 'only for a folder: end the url with /, and give
                          checksums'
                        reason: FieldValueForbidden
                        rule: '!has(self.exclude) || size(self.exclude) == 0 || has(self.checksums)
                          && (!has(self.url) || self.url.matches(''^[^?#]*/([?#]|$)''))'
                    huggingFace:
                      description: huggingFace is a model or a data set from the Hugging
                        Face Hub.
                      properties:
                        endpoint:
                          description: endpoint replaces https://huggingface.co, for
                            a mirror.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a
                              user or a query
                            rule: self == '' || self.matches('^(?i)https?://[^/?#:@][^?#@]*$')
                              && isURL(self)
                        exclude:
                          description: exclude drops the files that match one of these
                            globs, included or not.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        include:
                          description: |-
                            include keeps only the files that match one of these globs. "*" also
                            matches "/".
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        repo:
                          description: repo is the repository, as owner/name.
                          maxLength: 200
                          type: string
                          x-kubernetes-validations:
                          - message: must be owner/name, not a URL
                            rule: self.matches(r'^(\w[\w.-]*/)?\w[\w.-]*$')
                        revision:
                          description: |-
                            revision is a branch, a tag or a commit. The default is main. It is
                            pinned to one commit for the whole fill.
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be a branch, a tag or a commit
                            rule: '!self.matches(r''^[-/]|[.][.]|[\x00-\x20~^:?*\[\\]'')'
                        secretRef:
                          description: secretRef names a Secret with the key HF_TOKEN.
                          properties:
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        type:
                          description: type is the kind of repository. The default
                            is Model.
                          enum:
                          - Model
                          - Dataset
                          type: string
                      required:
                      - repo
                      type: object
                    inline:
                      description: inline is the text of the file at path. An empty
                        string is an empty file.
                      maxLength: 122880
                      type: string
                    member:
                      description: |-
                        member is the path, inside an archive that holds several disks, of the
                        one to write. It goes with unpack: DiskImage.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    oci:
                      description: oci is an artifact's files, or an image's filesystem,
                        from a registry.
                      properties:
                        plainHTTP:
                          description: |-
                            plainHTTP talks to the registry without TLS. One on the loopback
                            interface does not need it.
                          type: boolean
                        platform:
                          description: |-
                            platform picks from a multi-platform index, as os/architecture or
                            os/architecture/variant. The default is the worker's own.
                          maxLength: 64
                          pattern: ^([a-z0-9]+/[a-z0-9]+(/[a-z0-9.]+)?)?$
                          type: string
                        ref:
                          description: |-
                            ref is registry/repository, then :tag or @sha256:digest. As for a pod's
                            image, the registry defaults to docker.io and the tag to latest.
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - message: must be registry/repository:tag or registry/repository@sha256:digest,
                              with no scheme and a lower-case repository
                            rule: self.matches(r'^(([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-fA-F]{64})?$')
                        secretRef:
                          description: secretRef names a pull Secret, with the key
                            .dockerconfigjson.
                          properties:
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                      required:
                      - ref
                      type: object
                    path:
                      description: |-
                        path is where the item lands, relative to the volume's root. A tree (an
                        archive, a prefix, an artifact, a repository) lands in this directory. A
                        single file is written at this path; if it is empty or ends in "/", the
                        file keeps its name from the source.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be relative to the volume's root, without '..'
                        rule: '!self.matches(r''^/|(^|/)[.][.](/|$)|\x00'')'
                    persistentVolumeClaim:
                      description: persistentVolumeClaim is another claim of the namespace,
                        or a part of it.
                      properties:
                        allowInUse:
                          description: allowInUse copies it even while a pod may write
                            to it. The copy may then be of no one moment.
                          type: boolean
                        name:
                          description: name is the claim's.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        path:
                          description: path is a folder or a file in it. The default
                            is all of it.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: must be relative to the volume's root, without
                              '..'
                            rule: '!self.matches(r''^/|(^|/)[.][.](/|$)|\x00'')'
                      required:
                      - name
                      type: object
                    s3:
                      description: s3 is an object or a prefix in Amazon S3 or a store
                        that speaks its API.
                      properties:
                        endpoint:
                          description: endpoint is the address of a store other than
                            Amazon's.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL without a
                              user or a query
                            rule: self == '' || self.matches('^(?i)https?://[^/?#:@][^?#@]*$')
                              && isURL(self)
                        exclude:
                          description: exclude drops the files that match one of these
                            globs, included or not.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        include:
                          description: |-
                            include keeps only the files that match one of these globs. "*" also
                            matches "/".
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        region:
                          description: region is the bucket's region. By default the
                            store is asked.
                          maxLength: 64
                          pattern: ^[A-Za-z0-9_-]*$
                          type: string
                        secretRef:
                          description: |-
                            secretRef names a Secret with the keys AWS_ACCESS_KEY_ID,
                            AWS_SECRET_ACCESS_KEY and, if needed, AWS_SESSION_TOKEN.
                          properties:
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        sha256:
                          description: 'sha256 is the digest of one object: 64 hexadecimal
                            digits in either case.'
                          maxLength: 64
                          pattern: ^[0-9a-fA-F]{64}$
                          type: string
                        sha512:
                          description: sha512 is like sha256, with 128 digits. If
                            both are given, both must match.
                          maxLength: 128
                          pattern: ^[0-9a-fA-F]{128}$
                          type: string
                        url:
                          description: |-
                            url is s3://bucket/key for one object, or ends in "/" for a prefix. The
                            key is taken as it is written, without percent-decoding.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be s3://bucket/key, s3://bucket/prefix/
                              or s3://bucket/
                            rule: self.matches('^s3://[A-Za-z0-9._-]+/')
                        versionId:
                          description: versionId picks a version of one object.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        virtualHosted:
                          description: |-
                            virtualHosted puts the bucket in front of the endpoint's host name, for a
                            store that does not take it in the path.
                          type: boolean
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .sha256
                        message: only for one object, and a url that ends in / is
                          a prefix
                        reason: FieldValueForbidden
                        rule: '!has(self.sha256) || !self.url.endsWith(''/'')'
                      - fieldPath: .sha512
                        message: only for one object, and a url that ends in / is
                          a prefix
                        reason: FieldValueForbidden
                        rule: '!has(self.sha512) || !self.url.endsWith(''/'')'
                      - fieldPath: .versionId
                        message: only for one object, and a url that ends in / is
                          a prefix
                        reason: FieldValueForbidden
                        rule: '!has(self.versionId) || !self.url.endsWith(''/'')'
                      - fieldPath: .include
                        message: 'only for a prefix: end the url with /'
                        reason: FieldValueForbidden
                        rule: '!has(self.include) || size(self.include) == 0 || self.url.endsWith(''/'')'
                      - fieldPath: .exclude
                        message: 'only for a prefix: end the url with /'
                        reason: FieldValueForbidden
                        rule: '!has(self.exclude) || size(self.exclude) == 0 || self.url.endsWith(''/'')'
                    unpack:
                      description: |-
                        unpack says what to do with a single file, whose format is then known by
                        its bytes. The default is None, and DiskImage for a Block claim.
                      enum:
                      - None
                      - Archive
                      - Decompress
                      - DiskImage
                      type: string
                    upload:
                      description: upload is a file or a folder that `kubectl volprime
                        upload` sends.
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: must have exactly one of http, s3, gcs, azureBlob, oci,
                      huggingFace, git, persistentVolumeClaim, upload and inline
                    rule: '[has(self.http), has(self.s3), has(self.gcs), has(self.azureBlob),
                      has(self.oci), has(self.huggingFace), has(self.git), has(self.persistentVolumeClaim),
                      has(self.upload), has(self.inline)].exists_one(x, x)'
                  - fieldPath: .path
                    message: must name a file, because inline content has no name
                      of its own
                    rule: '!has(self.inline) || has(self.path) && !self.path.matches(''(^|/)[.]?$'')'
                  - fieldPath: .unpack
                    message: inline content is text, which is neither an archive nor
                      compressed
                    rule: '!has(self.inline) || !has(self.unpack) || self.unpack in
                      [''None'', ''DiskImage'']'
                  - fieldPath: .unpack
                    message: only a single file can be unpacked, not a prefix or a
                      repository
                    rule: '!has(self.unpack) || self.unpack == ''None'' || !(has(self.http)
                      && has(self.http.checksums) && has(self.http.url) && self.http.url.matches(''^[^?#]*/([?#]|$)'')
                      || has(self.git) || has(self.huggingFace) || has(self.s3) &&
                      self.s3.url.endsWith(''/'') || has(self.gcs) && self.gcs.url.endsWith(''/'')
                      || has(self.azureBlob) && self.azureBlob.url.matches(''^[^?]*/([?]|$)''))'
                  - fieldPath: .member
                    message: 'only with unpack: DiskImage'
                    reason: FieldValueForbidden
                    rule: '!has(self.member) || !has(self.unpack) || self.unpack ==
                      ''DiskImage'''
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: 'must hold at most 120 KiB of text in all: serve large
                    files from a URL'
                  rule: 'self.map(i, (has(i.path) ? size(bytes(i.path)) : 0) + (has(i.member)
                    ? size(bytes(i.member)) : 0) + (has(i.inline) ? size(bytes(i.inline))
                    : has(i.http) ? (has(i.http.url) ? size(bytes(i.http.url)) : 0)
                    + (has(i.http.checksums) ? size(bytes(i.http.checksums)) : 0)
                    + (has(i.http.include) ? i.http.include.map(g, size(bytes(g))).sum()
                    : 0) + (has(i.http.exclude) ? i.http.exclude.map(g, size(bytes(g))).sum()
                    : 0) : has(i.s3) ? size(bytes(i.s3.url)) + (has(i.s3.include)
                    ? i.s3.include.map(g, size(bytes(g))).sum() : 0) + (has(i.s3.exclude)
                    ? i.s3.exclude.map(g, size(bytes(g))).sum() : 0) : has(i.gcs)
                    ? size(bytes(i.gcs.url)) + (has(i.gcs.include) ? i.gcs.include.map(g,
                    size(bytes(g))).sum() : 0) + (has(i.gcs.exclude) ? i.gcs.exclude.map(g,
                    size(bytes(g))).sum() : 0) : has(i.azureBlob) ? size(bytes(i.azureBlob.url))
                    + (has(i.azureBlob.include) ? i.azureBlob.include.map(g, size(bytes(g))).sum()
                    : 0) + (has(i.azureBlob.exclude) ? i.azureBlob.exclude.map(g,
                    size(bytes(g))).sum() : 0) : has(i.huggingFace) ? size(bytes(i.huggingFace.repo))
                    + (has(i.huggingFace.include) ? i.huggingFace.include.map(g, size(bytes(g))).sum()
                    : 0) + (has(i.huggingFace.exclude) ? i.huggingFace.exclude.map(g,
                    size(bytes(g))).sum() : 0) : has(i.oci) ? size(bytes(i.oci.ref))
                    : has(i.git) ? size(bytes(i.git.url)) : has(i.persistentVolumeClaim)
                    ? size(bytes(i.persistentVolumeClaim.name)) + (has(i.persistentVolumeClaim.path)
                    ? size(bytes(i.persistentVolumeClaim.path)) : 0) : 0)).sum() <=
                    122880'
              owner:
                description: owner is who the files belong to. The default is user
                  and group 65532.
                properties:
                  group:
                    description: group is the numeric ID of their group. The default
                      is the user's ID.
                    format: int64
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  user:
                    description: user is the numeric ID of the files' owner.
                    format: int64
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                required:
                - user
                type: object
              pod:
                description: pod shapes the worker's pod. Hooks inherit it.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: annotations are added to the pod.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be names such as team or example.com/team
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  env:
                    description: env adds environment variables, such as HTTPS_PROXY.
                    items:
                      description: EnvVar represents an environment variable present
                        in a Container.
                      properties:
                        name:
                          description: |-
                            Name of the environment variable.
                            May consist of any printable ASCII characters except '='.
                          type: string
                        value:
                          description: |-
                            Variable references $(VAR_NAME) are expanded
                            using the previously defined environment variables in the container and
                            any service environment variables. If a variable cannot be resolved,
                            the reference in the input string will be unchanged. Double $$ are reduced
                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                            Escaped references will never be expanded, regardless of whether the variable
                            exists or not.
                            Defaults to "".
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value.
                            Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: The key to select.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                            fieldRef:
                              description: |-
                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath
                                    is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the
                                    specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                              x-kubernetes-map-type: atomic
                            fileKeyRef:
                              description: |-
                                FileKeyRef selects a key of the env file.
                                Requires the EnvFiles feature gate to be enabled.
                              properties:
                                key:
                                  description: |-
                                    The key within the env file. An invalid key will prevent the pod from starting.
                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                  type: string
                                optional:
                                  default: false
                                  description: |-
                                    Specify whether the file or its key must be defined. If the file or key
                                    does not exist, then the env var is not published.
                                    If optional is set to true and the specified key does not exist,
                                    the environment variable will not be set in the Pod's containers.

                                    If optional is set to false and the specified key does not exist,
                                    an error will be returned during Pod creation.
                                  type: boolean
                                path:
                                  description: |-
                                    The path within the volume from which to select the file.
                                    Must be relative and may not contain the '..' path or start with '..'.
                                  type: string
                                volumeName:
                                  description: The name of the volume mount containing
                                    the env file.
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                              x-kubernetes-map-type: atomic
                            resourceFieldRef:
                              description: |-
                                Selects a resource of the container: only resources limits and requests
                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                              properties:
                                containerName:
                                  description: 'Container name: required for volumes,
                                    optional for env vars'
                                  type: string
                                divisor:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: Specifies the output format of the
                                    exposed resources, defaults to "1"
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: 'Required: resource to select'
                                  type: string
                              required:
                              - resource
                              type: object
                              x-kubernetes-map-type: atomic
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's
                                namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must
                                    be a valid secret key.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key
                                    must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  imagePullSecrets:
                    description: |-
                      imagePullSecrets pull the images of the worker and of hooks. An oci item
                      uses its own secretRef instead.
                    items:
                      description: |-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: labels are added to the pod.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be names such as team or example.com/team
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: nodeSelector limits the nodes that the pod may run
                      on.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be names such as team or example.com/team
                      rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  priorityClassName:
                    description: priorityClassName is the pod's priority class.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  resources:
                    description: resources are the worker's requests and limits.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  securityContext:
                    description: |-
                      securityContext is merged, field by field, over the default of user,
                      group and fsGroup 65532. Files belong to the worker's user.
                    properties:
                      appArmorProfile:
                        description: |-
                          appArmorProfile is the AppArmor options to use by the containers in this pod.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: |-
                              localhostProfile indicates a profile loaded on the node that should be used.
                              The profile must be preconfigured on the node to work.
                              Must match the loaded name of the profile.
                              Must be set if and only if type is "Localhost".
                            type: string
                          type:
                            description: |-
                              type indicates which kind of AppArmor profile will be applied.
                              Valid options are:
                                Localhost - a profile pre-loaded on the node.
                                RuntimeDefault - the container runtime's default profile.
                                Unconfined - no AppArmor enforcement.
                            type: string
                        required:
                        - type
                        type: object
                      fsGroup:
                        description: |-
                          A special supplemental group that applies to all containers in a pod.
                          Some volume types allow the Kubelet to change the ownership of that volume
                          to be owned by the pod:

                          1. The owning GID will be the FSGroup
                          2. The setgid bit is set (new files created in the volume will be owned by FSGroup)
                          3. The permission bits are OR'd with rw-rw----

                          If unset, the Kubelet will not modify the ownership and permissions of any volume.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      fsGroupChangePolicy:
                        description: |-
                          fsGroupChangePolicy defines behavior of changing ownership and permission of the volume
                          before being exposed inside Pod. This field will only apply to
                          volume types which support fsGroup based ownership(and permissions).
                          It will have no effect on ephemeral volume types such as: secret, configmaps
                          and emptydir.
                          Valid values are "OnRootMismatch" and "Always". If not specified, "Always" is used.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      runAsGroup:
                        description: |-
                          The GID to run the entrypoint of the container process.
                          Uses runtime default if unset.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence
                          for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      runAsNonRoot:
                        description: |-
                          Indicates that the container must run as a non-root user.
                          If true, the Kubelet will validate the image at runtime to ensure that it
                          does not run as UID 0 (root) and fail to start the container if it does.
                          If unset or false, no such validation will be performed.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence.
                        type: boolean
                      runAsUser:
                        description: |-
                          The UID to run the entrypoint of the container process.
                          Defaults to user specified in image metadata if unspecified.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence
                          for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      seLinuxChangePolicy:
                        description: |-
                          seLinuxChangePolicy defines how the container's SELinux label is applied to all volumes used by the Pod.
                          It has no effect on nodes that do not support SELinux or to volumes does not support SELinux.
                          Valid values are "MountOption" and "Recursive".

                          "Recursive" means relabeling of all files on all Pod volumes by the container runtime.
                          This may be slow for large volumes, but allows mixing privileged and unprivileged Pods sharing the same volume on the same node.

                          "MountOption" mounts all eligible Pod volumes with `-o context` mount option.
                          This requires all Pods that share the same volume to use the same SELinux label.
                          It is not possible to share the same volume among privileged and unprivileged Pods.
                          Eligible volumes are in-tree FibreChannel and iSCSI volumes, and all CSI volumes
                          whose CSI driver announces SELinux support by setting spec.seLinuxMount: true in their
                          CSIDriver instance. Other volumes are always re-labelled recursively.
                          "MountOption" value is allowed only when SELinuxMount feature gate is enabled.

                          If not specified and SELinuxMount feature gate is enabled, "MountOption" is used.
                          If not specified and SELinuxMount feature gate is disabled, "MountOption" is used for ReadWriteOncePod volumes
                          and "Recursive" for all other volumes.

                          This field affects only Pods that have SELinux label set, either in PodSecurityContext or in SecurityContext of all containers.

                          All Pods that use the same volume should use the same seLinuxChangePolicy, otherwise some pods can get stuck in ContainerCreating state.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      seLinuxOptions:
                        description: |-
                          The SELinux context to be applied to all containers.
                          If unspecified, the container runtime will allocate a random SELinux context for each
                          container.  May also be set in SecurityContext.  If set in
                          both SecurityContext and PodSecurityContext, the value specified in SecurityContext
                          takes precedence for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          level:
                            description: Level is SELinux level label that applies
                              to the container.
                            type: string
                          role:
                            description: Role is a SELinux role label that applies
                              to the container.
                            type: string
                          type:
                            description: Type is a SELinux type label that applies
                              to the container.
                            type: string
                          user:
                            description: User is a SELinux user label that applies
                              to the container.
                            type: string
                        type: object
                      seccompProfile:
                        description: |-
                          The seccomp options to use by the containers in this pod.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: |-
                              localhostProfile indicates a profile defined in a file on the node should be used.
                              The profile must be preconfigured on the node to work.
                              Must be a descending path, relative to the kubelet's configured seccomp profile location.
                              Must be set if type is "Localhost". Must NOT be set for any other type.
                            type: string
                          type:
                            description: |-
                              type indicates which kind of seccomp profile will be applied.
                              Valid options are:

                              Localhost - a profile defined in a file on the node should be used.
                              RuntimeDefault - the container runtime default profile should be used.
                              Unconfined - no profile should be applied.
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        description: |-
                          A list of groups applied to the first process run in each container, in
                          addition to the container's primary GID and fsGroup (if specified).  If
                          the SupplementalGroupsPolicy feature is enabled, the
                          supplementalGroupsPolicy field determines whether these are in addition
                          to or instead of any group memberships defined in the container image.
                          If unspecified, no additional groups are added, though group memberships
                          defined in the container image may still be used, depending on the
                          supplementalGroupsPolicy field.
                          Note that this field cannot be set when spec.os.name is windows.
                        items:
                          format: int64
                          type: integer
                        type: array
                        x-kubernetes-list-type: atomic
                      supplementalGroupsPolicy:
                        description: |-
                          Defines how supplemental groups of the first container processes are calculated.
                          Valid values are "Merge" and "Strict". If not specified, "Merge" is used.
                          (Alpha) Using the field requires the SupplementalGroupsPolicy feature gate to be enabled
                          and the container runtime must implement support for this feature.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      sysctls:
                        description: |-
                          Sysctls hold a list of namespaced sysctls used for the pod. Pods with unsupported
                          sysctls (by the container runtime) might fail to launch.
                          Note that this field cannot be set when spec.os.name is windows.
                        items:
                          description: Sysctl defines a kernel parameter to be set
                          properties:
                            name:
                              description: Name of a property to set
                              type: string
                            value:
                              description: Value of a property to set
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      windowsOptions:
                        description: |-
                          The Windows specific settings applied to all containers.
                          If unspecified, the options within a container's SecurityContext will be used.
                          If set in both SecurityContext and PodSecurityContext, the value specified in SecurityContext takes precedence.
                          Note that this field cannot be set when spec.os.name is linux.
                        properties:
                          gmsaCredentialSpec:
                            description: |-
                              GMSACredentialSpec is where the GMSA admission webhook
                              (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the
                              GMSA credential spec named by the GMSACredentialSpecName field.
                            type: string
                          gmsaCredentialSpecName:
                            description: GMSACredentialSpecName is the name of the
                              GMSA credential spec to use.
                            type: string
                          hostProcess:
                            description: |-
                              HostProcess determines if a container should be run as a 'Host Process' container.
                              All of a Pod's containers must have the same effective HostProcess value
                              (it is not allowed to have a mix of HostProcess containers and non-HostProcess containers).
                              In addition, if HostProcess is true then HostNetwork must also be set to true.
                            type: boolean
                          runAsUserName:
                            description: |-
                              The UserName in Windows to run the entrypoint of the container process.
                              Defaults to the user specified in image metadata if unspecified.
                              May also be set in PodSecurityContext. If set in both SecurityContext and
                              PodSecurityContext, the value specified in SecurityContext takes precedence.
                            type: string
                        type: object
                    type: object
                  serviceAccountName:
                    description: |-
                      serviceAccountName gives the worker that account's cloud identity.
                      Without it or a secretRef, the worker is anonymous.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  tolerations:
                    description: tolerations are added to the pod's.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              refresh:
                description: refresh asks the origin, on a schedule, whether the items
                  have changed.
                properties:
                  every:
                    description: every is the time between two refreshes, such as
                      "24h".
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$')
                        && duration(self) > duration('0s')
                  schedule:
                    description: |-
                      schedule is in cron's form, such as "0 3 * * *" or "@daily". It is in UTC
                      unless it starts with a zone, as in "TZ=Europe/Paris 0 3 * * *".
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be five cron fields, such as 0 3 * * *, or a word
                        such as @daily
                      rule: self.matches(r'^\s*((CRON_)?TZ=[A-Za-z0-9_+/-]+ +)?(@(?i:yearly|annually|monthly|weekly|daily|midnight|hourly)|([0-9A-Za-z*?,/-]+\s+){4}[0-9A-Za-z*?,/-]+)\s*$')
                type: object
                x-kubernetes-validations:
                - message: must have exactly one of every and schedule
                  rule: has(self.every) != has(self.schedule)
              retry:
                description: retry bounds the attempts to fill a volume.
                properties:
                  attemptTimeout:
                    description: |-
                      attemptTimeout ends an attempt that has run this long, such as "6h".
                      There is no timeout by default.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration, such as 90s, 10m or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$')
                        && duration(self) > duration('0s')
                  limit:
                    description: |-
                      limit is how often a failed fill is tried again: 0 means one attempt in
                      all. There is no limit by default.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
            required:
            - items
            type: object
            x-kubernetes-validations:
            - message: 'an upload must be the only item, with no cache or refresh:
                to copy what was uploaded, name its claim in a persistentVolumeClaim
                item'
              rule: '!self.items.exists(i, has(i.upload)) || size(self.items) == 1
                && !has(self.cache) && !has(self.refresh)'
            - fieldPath: .owner
              message: excludes runAsUser and runAsGroup in pod.securityContext
              rule: '!has(self.owner) || !has(self.pod) || !has(self.pod.securityContext)
                || !has(self.pod.securityContext.runAsUser) && !has(self.pod.securityContext.runAsGroup)'
          status:
            description: status tells of the cache, the revision and the size.
            properties:
              bytes:
                description: bytes is the data on a volume, unpacked and without holes.
                format: int64
                type: integer
              conditions:
                description: conditions holds Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              diskBytes:
                description: diskBytes is the length of the disk, if the source is
                  one.
                format: int64
                type: integer
              files:
                description: files counts its files.
                format: int64
                type: integer
              filling:
                description: filling holds the golden volumes that are not yet whole,
                  one at most for each volume mode.
                items:
                  description: Filling is a golden volume on its way.
                  properties:
                    asOf:
                      description: asOf says that it gets what the origin had at this
                        time, or later.
                      format: date-time
                      type: string
                    capacity:
                      anyOf:
                      - type: integer
                      - type: string
                      description: capacity is what the claim requests.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    claimName:
                      description: claimName names it, in the source's namespace or
                        the catalog's.
                      type: string
                    content:
                      description: content is the hash of the parts of the spec that
                        decide the data.
                      type: string
                    demanded:
                      description: demanded says that a claim has asked for a golden
                        volume of its volume mode.
                      type: boolean
                    failingSince:
                      description: failingSince is set while something must be mended.
                      format: date-time
                      type: string
                    group:
                      description: group is likewise.
                      format: int64
                      type: integer
                    message:
                      description: message says how far it has come, or what it waits
                        for.
                      type: string
                    node:
                      description: node is the one that it is asked for, if any.
                      type: string
                    storageClassName:
                      type: string
                    tolerations:
                      description: tolerations let its pods onto that node, as they
                        let the pod for which it was begun.
                      items:
                        description: |-
                          The pod this Toleration is attached to tolerates any taint that matches
                          the triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: |-
                              Effect indicates the taint effect to match. Empty means match all taint effects.
                              When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: |-
                              Key is the taint key that the toleration applies to. Empty means match all taint keys.
                              If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                            type: string
                          operator:
                            description: |-
                              Operator represents a key's relationship to the value.
                              Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                              Exists is equivalent to wildcard for value, so that a pod can
                              tolerate all taints of a particular category.
                              Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                            type: string
                          tolerationSeconds:
                            description: |-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                              it is not set, which means tolerate the taint forever (do not evict). Zero and
                              negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: |-
                              Value is the taint value the toleration matches to.
                              If the operator is Exists, the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    tries:
                      description: tries counts the golden volumes before it that
                        could not start, in another class or at another size.
                      format: int32
                      type: integer
                    user:
                      description: user is the one that writes it, if the spec chose
                        one. It is read as that user after an edit too.
                      format: int64
                      type: integer
                    volumeMode:
                      description: PersistentVolumeMode describes how a volume is
                        intended to be consumed, either Block or Filesystem.
                      type: string
                  required:
                  - capacity
                  - claimName
                  - content
                  - storageClassName
                  - volumeMode
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              goldenVolumes:
                description: goldenVolumes counts the golden volumes that were begun,
                  and numbers the next.
                format: int64
                type: integer
              lastInspection:
                description: lastInspection is the latest measuring of the origin,
                  which may still be running.
                properties:
                  bytes:
                    description: bytes is the data on a volume, unpacked and without
                      holes.
                    format: int64
                    type: integer
                  content:
                    description: content is the hash of the parts of the spec that
                      decide the data.
                    type: string
                  diskBytes:
                    description: diskBytes is the length of the disk, if the source
                      is one.
                    format: int64
                    type: integer
                  endTime:
                    description: endTime is set once it has succeeded or failed.
                    format: date-time
                    type: string
                  failure:
                    description: failure says why it failed.
                    type: string
                  files:
                    description: files counts its files.
                    format: int64
                    type: integer
                  request:
                    description: request is the value that the annotation volprime.io/refresh,
                      or volprime.io/inspect, had when it began.
                    type: string
                  revision:
                    description: revision is what the origin had.
                    type: string
                  startTime:
                    format: date-time
                    type: string
                  suggestedSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: suggestedSize is a claim's size that holds it, the
                      file system's overhead included.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                required:
                - content
                - startTime
                type: object
              lastRefresh:
                description: lastRefresh is the latest refresh, which may still be
                  running.
                properties:
                  bytes:
                    description: bytes is the data on a volume, unpacked and without
                      holes.
                    format: int64
                    type: integer
                  content:
                    description: content is the hash of the parts of the spec that
                      decide the data.
                    type: string
                  diskBytes:
                    description: diskBytes is the length of the disk, if the source
                      is one.
                    format: int64
                    type: integer
                  endTime:
                    description: endTime is set once it has succeeded or failed.
                    format: date-time
                    type: string
                  failure:
                    description: failure says why it failed.
                    type: string
                  files:
                    description: files counts its files.
                    format: int64
                    type: integer
                  request:
                    description: request is the value that the annotation volprime.io/refresh,
                      or volprime.io/inspect, had when it began.
                    type: string
                  revision:
                    description: revision is what the origin had.
                    type: string
                  startTime:
                    format: date-time
                    type: string
                  suggestedSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: suggestedSize is a claim's size that holds it, the
                      file system's overhead included.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                required:
                - content
                - startTime
                type: object
              nextRefresh:
                description: nextRefresh is when the schedule has the next.
                format: date-time
                type: string
              observedGeneration:
                description: observedGeneration is the generation that the status
                  speaks of.
                format: int64
                type: integer
              revision:
                description: |-
                  revision is what new claims get from the cache, or with no cache what the
                  origin last had. A claim has it in the annotation volprime.io/populated-revision.
                type: string
              revisions:
                description: revisions are those in the cache, the newest first.
                items:
                  description: Revision is a golden volume that was filled whole,
                    hooks included.
                  properties:
                    asOf:
                      description: asOf says that it gets what the origin had at this
                        time, or later.
                      format: date-time
                      type: string
                    bytes:
                      description: bytes is the data on a volume, unpacked and without
                        holes.
                      format: int64
                      type: integer
                    capacity:
                      anyOf:
                      - type: integer
                      - type: string
                      description: capacity is what the claim requests.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    checkTime:
                      description: checkTime is when the volume was last seen to have
                        its fingerprint.
                      format: date-time
                      type: string
                    claimName:
                      description: claimName names it, in the source's namespace or
                        the catalog's.
                      type: string
                    claimUID:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    content:
                      description: content is the hash of the parts of the spec that
                        decide the data.
                      type: string
                    current:
                      description: current marks the latest for its volume mode, which
                        claims get unless the spec has changed since.
                      type: boolean
                    demanded:
                      description: demanded says that a claim has asked for a golden
                        volume of its volume mode.
                      type: boolean
                    diskBytes:
                      description: diskBytes is the length of the disk, if the source
                        is one.
                      format: int64
                      type: integer
                    files:
                      description: files counts its files.
                      format: int64
                      type: integer
                    fillTime:
                      format: date-time
                      type: string
                    fingerprint:
                      description: fingerprint stands for what the volume holds. Copies
                        are checked against it.
                      type: string
                    fsType:
                      description: fsType is the file system that its volume names,
                        if any.
                      type: string
                    group:
                      description: group is likewise.
                      format: int64
                      type: integer
                    node:
                      description: node is the one that it is asked for, if any.
                      type: string
                    provisioner:
                      description: provisioner is the CSI driver of its volume, if
                        it has one.
                      type: string
                    retired:
                      description: retired says why it is being removed. Copies that
                        have begun may finish.
                      type: string
                    revision:
                      description: revision is the value by which a claim can ask
                        for it.
                      type: string
                    snapshot:
                      description: snapshot is made when a claim first needs it.
                      properties:
                        failure:
                          description: failure says why there is none to use.
                          type: string
                        failureTime:
                          format: date-time
                          type: string
                        restoreSize:
                          anyOf:
                          - type: integer
                          - type: string
                          description: restoreSize is set once it is ready to use.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      type: object
                    storageClassName:
                      type: string
                    suggestedSize:
                      anyOf:
                      - type: integer
                      - type: string
                      description: suggestedSize is a claim's size that holds it,
                        the file system's overhead included.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    tolerations:
                      description: tolerations let its pods onto that node, as they
                        let the pod for which it was begun.
                      items:
                        description: |-
                          The pod this Toleration is attached to tolerates any taint that matches
                          the triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: |-
                              Effect indicates the taint effect to match. Empty means match all taint effects.
                              When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: |-
                              Key is the taint key that the toleration applies to. Empty means match all taint keys.
                              If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                            type: string
                          operator:
                            description: |-
                              Operator represents a key's relationship to the value.
                              Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                              Exists is equivalent to wildcard for value, so that a pod can
                              tolerate all taints of a particular category.
                              Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                            type: string
                          tolerationSeconds:
                            description: |-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                              it is not set, which means tolerate the taint forever (do not evict). Zero and
                              negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: |-
                              Value is the taint value the toleration matches to.
                              If the operator is Exists, the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    useTime:
                      description: useTime is about when a claim last asked for it.
                      format: date-time
                      type: string
                    user:
                      description: user is the one that writes it, if the spec chose
                        one. It is read as that user after an edit too.
                      format: int64
                      type: integer
                    volumeMode:
                      description: PersistentVolumeMode describes how a volume is
                        intended to be consumed, either Block or Filesystem.
                      type: string
                  required:
                  - capacity
                  - checkTime
                  - claimName
                  - claimUID
                  - content
                  - fillTime
                  - fingerprint
                  - revision
                  - storageClassName
                  - useTime
                  - volumeMode
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              suggestedSize:
                anyOf:
                - type: integer
                - type: string
                description: suggestedSize is a claim's size that holds it, the file
                  system's overhead included.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
