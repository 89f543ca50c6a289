# A site that is ready for a security audit. The addresses are examples.
name: edge
kubernetesVersion: 1.37.3
profile: cis
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  host: { address: 192.0.2.5 }
os:
  files:
    - { path: /etc/issue.net, content: "Authorised use only. All activity is logged.\n" }
    # On RHEL and SUSE the unit is sshd.service.
    - { path: /etc/ssh/sshd_config.d/10-site.conf, source: ./sshd.conf, mode: "0600", restarts: [ssh.service] }
  sysctls:
    net.ipv4.conf.all.accept_redirects: 0
    net.ipv4.conf.all.send_redirects: 0
    net.ipv4.tcp_syncookies: 1
  hostsEntries: { ntp.site.example: 192.0.2.2, login.site.example: 192.0.2.3 }
  timeServers: [ntp.site.example]
  # trustedCaFiles: [./site-ca.pem]
apiServer:
  # Create the key with: openssl rand -base64 32 | pulumi config set --secret encryptionKey
  encryptionKeys: [{ name: first, secretKey: !config encryptionKey }]
  authentication:
    jwt:
      - issuer:
          url: https://login.site.example
          audiences: [kubernetes]
          # certificateAuthorityFile: ./site-ca.pem
        claimMappings:
          username: { claim: email, prefix: "oidc:" }
          groups: { claim: groups, prefix: "oidc:" }
    anonymous: { enabled: true, conditions: [{ path: /livez }, { path: /readyz }] }
  admission:
    enable: [DenyServiceExternalIPs]
    podSecurity:
      defaults: { enforce: baseline, audit: restricted, warn: restricted }
    plugins:
      EventRateLimit:
        apiVersion: eventratelimit.admission.k8s.io/v1alpha1
        kind: Configuration
        limits: [{ type: Server, qps: 100, burst: 1000 }]
kubelet: { podPidsLimit: 4096, seccompDefault: true }
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - { name: w1, address: 192.0.2.21 }
