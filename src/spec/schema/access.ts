import { z } from "zod";
import * as v from "./values";

// The API server's own configuration formats, with the same names for their fields.

const httpsUrl = z
  .string()
  .refine(
    (value) => /^https:\/\/[^@?#\s]+$/.test(value) && URL.canParse(value),
    "must be an https:// address with no query",
  );

const claimFields = {
  /** The name of a claim of the token. Give either `claim` or `expression`. */
  claim: v.text.optional(),
  /** A CEL expression over `claims`. */
  expression: v.text.optional(),
};
const prefixedClaim = z.strictObject({
  ...claimFields,
  /** Put before the claim's value, such as `oidc:`. It is required with `claim`, and may be `""`. */
  prefix: z.string().optional(),
});

const jwtSchema = z.strictObject({
  /** Who issues the tokens. */
  issuer: z.strictObject({
    /** The issuer's URL, exactly as the `iss` claim of its tokens has it. */
    url: httpsUrl,
    /** Where to fetch the issuer's discovery document, if that is not below `url`. */
    discoveryURL: httpsUrl.optional(),
    /** The CA of the issuer's certificate, as PEM text. By default the CAs of the control plane's system are trusted. */
    certificateAuthority: v.text.optional(),
    /** A file with that CA, on the machine that runs Pulumi, instead of `certificateAuthority`. */
    certificateAuthorityFile: v.path.optional(),
    /** The client IDs that a token may be for. */
    audiences: z.array(v.text).min(1, "needs at least one client ID"),
    /** With several audiences, Airlock sets `MatchAny`, as the API server demands. */
    audienceMatchPolicy: z.literal("MatchAny").optional(),
    /** Which egress selector reaches the issuer, from Kubernetes 1.34. */
    egressSelectorType: z.enum(["controlplane", "cluster"]).optional(),
  }),
  /** Conditions that a token's claims must meet. */
  claimValidationRules: z
    .array(
      z.strictObject({
        ...claimFields,
        /** The value that `claim` must have. */
        requiredValue: z.string().optional(),
        /** What is logged when `expression` is false. */
        message: v.text.optional(),
      }),
    )
    .optional(),
  /** How a token's claims become a user of the cluster. */
  claimMappings: z.strictObject({
    /** The user's name. */
    username: prefixedClaim,
    /** The user's groups. */
    groups: prefixedClaim.optional(),
    /** The user's ID. */
    uid: z.strictObject(claimFields).optional(),
    /** More attributes of the user. */
    extra: z
      .array(
        z.strictObject({
          /** The attribute's key, such as `example.com/tenant`. */
          key: v.text,
          /** A CEL expression that gives its value. */
          valueExpression: v.text,
        }),
      )
      .optional(),
  }),
  /** Conditions that the resulting user must meet. */
  userValidationRules: z
    .array(
      z.strictObject({
        /** A CEL expression over `user`. */
        expression: v.text,
        /** What is logged when it is false. */
        message: v.text.optional(),
      }),
    )
    .optional(),
});

const authenticationSchema = z.strictObject({
  /** The OpenID Connect issuers whose tokens log people in. */
  jwt: z.array(jwtSchema).default([]),
  /** Limits requests with no login to some paths, from Kubernetes 1.32. `/livez` and `/readyz` must be among them. */
  anonymous: z
    .strictObject({
      /** It must be `true`, since the kubelet checks the API server's health with no login. */
      enabled: z.boolean(),
      /** The only paths that such a request may ask for. */
      conditions: z
        .array(
          z.strictObject({
            /** A path, such as `/livez`. */
            path: v.absolutePath,
          }),
        )
        .optional(),
    })
    .optional(),
});

const authorizationSchema = z.strictObject({
  /** Asked in order, until one allows or denies a request. `Node` and `RBAC` must be among them. */
  authorizers: z.array(
    z.strictObject({
      /** The kind of authorizer. */
      type: z.enum(["Node", "RBAC", "Webhook"]),
      /** Its name in metrics. Default: its type in lower case. */
      name: v.name.optional(),
      /**
       * For a `Webhook`: the fields of Kubernetes' WebhookConfiguration, such as `timeout` and `connectionInfo`. Put its
       * kubeconfig into `apiServer.files`.
       */
      webhook: v.settings.optional(),
    }),
  ),
});

const level = z.enum(["privileged", "baseline", "restricted"]);
const levelVersion = z.string().regex(/^(latest|v1\.\d+)$/, "must be latest, or a version such as v1.34");
const pluginName = z.string().regex(/^[A-Z][A-Za-z]+$/, "must be one admission plugin, such as DenyServiceExternalIPs");

const admissionSchema = z.strictObject({
  /** Admission plugins to turn on, beside Kubernetes' default ones and `NodeRestriction`. */
  enable: z.array(pluginName).default([]),
  /** Default admission plugins to turn off. */
  disable: z.array(pluginName).default([]),
  /** The Pod Security Standards for each namespace that has no labels of its own. */
  podSecurity: z
    .strictObject({
      /** The level for each mode. One that is left out is `privileged`, which allows everything. */
      defaults: z.strictObject({
        /** Pods that break this level are refused. */
        enforce: level.optional(),
        /** The version of the standard that is enforced. Default `latest`. */
        "enforce-version": levelVersion.optional(),
        /** Pods that break this level are marked in the audit log. */
        audit: level.optional(),
        /** The version of the standard that is audited. Default `latest`. */
        "audit-version": levelVersion.optional(),
        /** Pods that break this level give a warning to whoever creates them. */
        warn: level.optional(),
        /** The version of the standard that is warned of. Default `latest`. */
        "warn-version": levelVersion.optional(),
      }),
      /** What Pod Security does not check. */
      exemptions: z
        .strictObject({
          /** Namespaces. Airlock adds `kube-system`, where the cluster's own pods run. */
          namespaces: z.array(v.name).default([]),
          /** Users whose requests are not checked. */
          usernames: z.array(v.text).default([]),
          /** Runtime classes. */
          runtimeClasses: z.array(v.name).default([]),
        })
        .prefault({}),
    })
    .optional(),
  /**
   * Maps the name of another admission plugin, such as `EventRateLimit`, to its configuration, with its `apiVersion` and
   * `kind`. The plugin is turned on.
   */
  plugins: z.record(pluginName, v.settings).default({}),
});

export const accessFields = {
  /** Who can log in: the fields of Kubernetes' AuthenticationConfiguration, for OpenID Connect (OIDC). */
  authentication: authenticationSchema.optional(),
  /** Who may do what: the fields of Kubernetes' AuthorizationConfiguration. Default: `Node`, and then `RBAC`. */
  authorization: authorizationSchema.optional(),
  /** What may be created: admission plugins, and the defaults of Pod Security. */
  admission: admissionSchema.optional(),
  /**
   * Files that the API server reads, such as the kubeconfig of a webhook. It finds each as
   * `/etc/airlock/kubeadm/api-server/files/<name>`, and restarts when one changes.
   */
  files: z
    .array(
      z.strictObject({
        /** The name of the file, such as `webhook.conf`. */
        name: v.name,
        /** Its text, which is stored as a secret. */
        content: v.text.max(2 ** 19, "must be at most 512 KiB"),
      }),
    )
    .optional(),
};

export type AccessOptions = z.output<z.ZodObject<typeof accessFields>>;
