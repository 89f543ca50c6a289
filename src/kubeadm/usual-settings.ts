const anyOf = (...patterns: string[]): RegExp => new RegExp(`^(${patterns.join("|")})$`);

/** As `name=value`. Any value will do only where a refusal or the node's address settles it. */
export const USUAL_FLAG = anyOf(
  "[\\w-]+(file|certificate|key)=/etc/kubernetes/pki/(etcd/)?(ca|sa|server|peer|(apiserver|front-proxy)(-ca|(-etcd|-kubelet)?-client)?)\\.(crt|key|pub)",
  "(auth\\w+-)?kubeconfig=/etc/kubernetes/(controller-manager|scheduler)\\.conf",
  "(advertise-(address|client-urls)|initial-(advertise-peer-urls|cluster|cluster-state)|listen-(client|peer)-urls)=.*",
  "(service-cluster-ip-range|cluster-(name|cidr)|name|data-dir|secure-port|service-account-issuer)=.*",
  "(allow-privileged|enable-bootstrap-token-auth|allocate-node-cidrs|leader-elect|(peer-)?client-cert-auth|use-service-account-credentials)=true",
  "etcd-servers=https://(127.0.0.1|\\[::1\\]):2379|listen-metrics-urls=http://(127.0.0.1|\\[::1\\]):2381|bind-address=(127.0.0.1|::1)",
  "requestheader-(allowed-names=front-proxy-client|[\\w-]+=X-Remote-(Extra-|Group|User))",
  "authorization-mode=Node,RBAC|enable-admission-plugins=NodeRestriction|controllers=\\*,bootstrapsigner,tokencleaner",
  "kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname|snapshot-count=10000|feature-gates=InitialCorruptCheck=true",
  "(experimental-)?(watch-progress-notify-interval=5s|initial-corrupt-check=true)",
);
export const USUAL_MOUNT =
  /^\/(var\/lib\/etcd|etc\/kubernetes\/(pki(\/etcd)?|[\w-]+\.conf)|etc\/(ssl|pki)\b.*|.*\/ca-certificates|.*\/volume\/exec)$/;
export const USUAL_KUBELET_FLAG =
  /^--(container-runtime-endpoint|pod-infra-container-image|node-ip|hostname-override)=/;
export const USUAL_SETTING = anyOf(
  "(apiVersion|kind|cgroupDriver|clusterDomain|clusterCIDR|containerRuntimeEndpoint|clientConnection\\.kubeconfig)=.*",
  "authentication\\.(webhook\\.enabled=true|x509\\.clientCAFile=/etc/kubernetes/pki/ca\\.crt)|authorization\\.mode=Webhook",
  "clusterDNS(\\[.*\\])?=\\[?([\\d.]+\\.10|[\\da-f:]+:a)\\]?|resolvConf=/run/systemd/resolve/resolv\\.conf",
  "healthzPort=10248|healthzBindAddress=127.0.0.1|rotateCertificates=true|staticPodPath=/etc/kubernetes/manifests|bindAddress=(0.0.0.0|::)",
);
