import {
  type Api,
  ApiVersions,
  encodeResponse,
  ErrorCode,
  type FramePart,
  type ResponseInit,
} from '@highwater/protocol';
import { type Handler, handler } from './handler.ts';

const SOFTWARE_LABEL = /^[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?$/i;
/** Java clients that ask at an earlier version fail on a feature whose range starts at 0. */
const MIN_FEATURE_LEVEL_0_VERSION = 4;

type VersionRange = Record<'apiKey' | 'minVersion' | 'maxVersion', number>;

function rangeOf({ key, minVersion, maxVersion }: Api): VersionRange {
  return { apiKey: key, minVersion, maxVersion };
}

/** Clients choose their protocols by these (KIP-584). */
export interface Features {
  /** Each is in force at its level whenever its API is advertised. */
  readonly levels: readonly { readonly name: string; readonly level: number; readonly api: Api }[];
  /** It rises with every change of the features, on all servers of a cluster alike. */
  epoch(): number;
}

/** ApiVersions advertises exactly the APIs that have handlers. From v3 clients name their software (KIP-511). */
export function apiVersionsHandler(
  others: readonly Handler[],
  isLoginRequired: () => boolean,
  features?: Features,
): Handler {
  const isListed = ({ onlyWithLogins, isAdvertised }: Handler): boolean =>
    (!onlyWithLogins || isLoginRequired()) && isAdvertised?.() !== false;
  const describe = (version: number): ResponseInit<typeof ApiVersions> => {
    const listed = others.filter(isListed);
    const ranges = listed.map(({ api, maxAdvertisedVersion }) => ({
      ...rangeOf(api),
      maxVersion: maxAdvertisedVersion?.() ?? api.maxVersion,
    }));
    const apiKeys = [rangeOf(ApiVersions), ...ranges].sort((a, b) => a.apiKey - b.apiKey);
    const levels = features?.levels.filter(({ api }) => listed.some((each) => each.api === api)) ?? [];
    if (features === undefined || levels.length === 0) return { apiKeys };
    const supported = levels.map(({ name, level }) => ({ name, minVersion: 0, maxVersion: level }));
    return {
      apiKeys,
      supportedFeatures: version >= MIN_FEATURE_LEVEL_0_VERSION ? supported : [],
      finalizedFeaturesEpoch: features.epoch(),
      finalizedFeatures: levels.map(({ name, level }) => ({
        name,
        minVersionLevel: level,
        maxVersionLevel: level,
      })),
    };
  };
  return handler(
    ApiVersions,
    ({ clientSoftwareName, clientSoftwareVersion }, { version }) =>
      version < 3 || (SOFTWARE_LABEL.test(clientSoftwareName) && SOFTWARE_LABEL.test(clientSoftwareVersion))
        ? describe(version)
        : { errorCode: ErrorCode.INVALID_REQUEST, apiKeys: [] },
    { needsNoLogin: true },
  );
}

/** The answer to an ApiVersions request that is too new to read: in the oldest layout, with the range to retry in. */
export function encodeUnsupportedApiVersions(correlationId: number): FramePart[] {
  const response = { errorCode: ErrorCode.UNSUPPORTED_VERSION, apiKeys: [rangeOf(ApiVersions)] };
  return encodeResponse(ApiVersions, 0, correlationId, response);
}
