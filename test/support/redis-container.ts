import { userInfo } from 'node:os';
import { GenericContainer, getContainerRuntimeClient, Wait } from 'testcontainers';

/** One run of the server, as a process or as a container. */
export interface RedisRun {
  readonly pid?: number;
  stop(): Promise<unknown>;
  kill(): Promise<unknown>;
  signal(signal: 'SIGSTOP' | 'SIGCONT'): unknown;
}

const image = process.env.REDIS_IMAGE ?? 'redis:7.4-alpine';
const containerPort = 6379;

interface Place {
  readonly host: string;
  readonly port: number;
  readonly dataDir: string;
}

/** testcontainers publishes a port on every interface. This Redis has no password, so it gets just one. */
class RedisContainer extends GenericContainer {
  publishOn({ host, port }: Place): this {
    this.withExposedPorts({ container: containerPort, host: port });
    this.hostConfig.PortBindings = { [`${containerPort}/tcp`]: [{ HostIp: host, HostPort: String(port) }] };
    return this;
  }
}

/** Runs Redis in a new container, on this user's folder and a fixed port, so that it can stand in for a process. */
export async function startRedisContainer(place: Place, args: readonly string[]): Promise<RedisRun> {
  const { uid, gid } = userInfo();
  const started = await new RedisContainer(image)
    .publishOn(place)
    .withCommand(['redis-server', '--dir', '/data', ...args])
    .withUser(`${uid}:${gid}`)
    .withBindMounts([{ source: place.dataDir, target: '/data' }])
    .withWaitStrategy(Wait.forLogMessage(/ready to accept connections/i))
    .start();
  const container = (await getContainerRuntimeClient()).container.getById(started.getId());
  const signal = (name: string): Promise<unknown> => container.kill({ signal: name });
  return {
    signal,
    stop: () => signal('SIGCONT').then(() => started.stop({ timeout: 30_000 })),
    kill: () => container.remove({ force: true }),
  };
}
