import {
  type Logger,
  type Monitored,
  Resources,
  type Service,
  startAdminServer,
  type TlsFiles,
} from '@highwater/runtime';
import { type Address, formatAddress } from '@highwater/transport';

/**
 * Starts a broker or controller, with its health and metrics on `listen` if that is given. The port is bound
 * first and closed last, so a slow start or a handover is reported as alive and not ready.
 */
export function startMonitored<Node extends Monitored & Service>(
  listen: Address | undefined,
  tls: TlsFiles | undefined,
  logger: Logger,
  start: () => Promise<Node>,
): Promise<Service & { readonly node: Node; readonly adminAddress: string | undefined }> {
  return Resources.acquire(async (resources) => {
    let running: Node | undefined;
    let phase = 'starting';
    const monitored: Monitored = {
      whyNotReady: () => (running === undefined ? `The service is ${phase}` : running.whyNotReady()),
      metrics: () => running?.metrics() ?? [],
      visibility: async (viewer, resources) => running?.visibility?.(viewer, resources) ?? [],
    };
    const admin = listen && resources.add(await startAdminServer(listen, monitored, logger, tls));
    const node = (running = resources.add(await start()));
    resources.defer(() => {
      running = undefined;
      phase = 'stopping';
    });
    return { node, adminAddress: admin && formatAddress(admin.address), close: () => resources.close() };
  });
}
