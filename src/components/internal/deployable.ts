import { Failure, memo, UNKNOWN } from "../../base";
import type { DriftOptions } from "../../run/options";
import { type ImageSupply, type Images, imagesFrom } from "../images";
import { Component } from "./component";
import { loadPeer } from "./plugins";
import * as pulumi from "./sdk";
import { after } from "./settle";

/** What add-ons and the Kubernetes provider need to know of a cluster. */
export interface DeployTarget extends DriftOptions {
  name: string;
  kubernetesVersion: string;
  identity: pulumi.Input<string>;
  adminKubeconfig: pulumi.Input<string>;
  images: ImageSupply;
  bundle: string;
  lock: string;
  /** What must be in place first. */
  ready: pulumi.Resource[];
  /** Deleting this resource deletes all that is deployed (`deletedWith`). */
  owner?: pulumi.Resource;
}

export interface ClusterHandle {
  target?: DeployTarget;
  /** Where there is no target. */
  supply?: ImageSupply;
}

const NO_ACCESS = new Failure(
  "this ClusterReference cannot deploy",
  "poolAccess only joins workers",
  "give it the cluster's deployAccess",
);

/** A component that stands for a cluster. */
export abstract class Deployable<D extends ClusterHandle = ClusterHandle> extends Component<D> {
  /** The image policy, for resources of your own. */
  readonly images: Images = imagesFrom(
    Promise.resolve()
      .then(() => this.built)
      .then((built) => built?.target?.images ?? built?.supply),
  );
  /** @internal So that no two add-ons have the same object. */
  readonly addonByObject = new Map<string, string>();
  private readonly made = new Map<string, pulumi.ProviderResource>();

  /**
   * A `kubernetes.Provider` for this cluster. It is made on first use, and only then is `@pulumi/kubernetes` needed.
   *
   * @example
   * new k8s.core.v1.Namespace("shop", {}, { provider: cluster.provider });
   */
  get provider(): pulumi.ProviderResource {
    return this.providerNamed("kubernetes");
  }

  /** @internal An add-on's ConfigMaps and Secrets change in place, as under Helm. The usual provider would replace them. */
  get addonProvider(): pulumi.ProviderResource {
    return this.providerNamed("addons", { enableConfigMapMutable: true, enableSecretMutable: true });
  }

  private providerNamed(suffix: string, settings: object = {}): pulumi.ProviderResource {
    try {
      return memo(this.made, suffix, () => this.makeProvider(suffix, settings));
    } catch (error) {
      throw this.plainly(error);
    }
  }

  /** @internal */
  async target(): Promise<DeployTarget | undefined> {
    const built = await this.built;
    return built && (built.target ?? Promise.reject(this.plainly(NO_ACCESS)));
  }

  private makeProvider(suffix: string, settings: object): pulumi.ProviderResource {
    const { Provider } = loadPeer("kubernetes", `the provider of ${this.resourceName}`).sdk;
    const target = this.target();
    const field = (key: "adminKubeconfig" | "identity"): pulumi.Output<string> =>
      pulumi.output(target.then((each) => after([], each?.[key] ?? UNKNOWN))) as pulumi.Output<string>;
    const dependsOn = target.then((each) => each?.ready ?? []);
    return new Provider(
      `${this.resourceName}-${suffix}`,
      // Without a fixed identifier, a renewed kubeconfig would replace all that is deployed.
      { ...settings, kubeconfig: pulumi.secret(field("adminKubeconfig")), clusterIdentifier: field("identity") },
      { parent: this, dependsOn },
    );
  }
}
